"""What keeps the server running, and so how its launch is read and changed. One file a supervisor."""
