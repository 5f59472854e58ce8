"""How people and programs reach Toolweir: pages, REST, the command line, and the process that serves them."""
