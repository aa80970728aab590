"""The command line. Modules import their workflows inside each command, so that help answers at once."""
