"""everken beside other tools, whose side runs in the environment that `make peers` makes."""
