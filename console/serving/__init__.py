"""The processes of `toolweir serve`, and how a request finds the right one."""
