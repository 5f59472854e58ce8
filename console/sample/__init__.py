"""What `toolweir demo` runs on: a sample upstream, its policy and scripted traffic."""
