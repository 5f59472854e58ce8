"""What Toolweir is: the policy, its storage, the upstreams and the gateway."""
