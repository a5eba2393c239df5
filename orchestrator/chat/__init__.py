"""`orchestrator chat`: what the user types becomes events, and events become the screen."""
