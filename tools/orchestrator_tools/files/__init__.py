"""Reading and editing files, running commands, and what every change to a file shares."""
