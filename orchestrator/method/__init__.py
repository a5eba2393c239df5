"""What must happen next, whoever plans. Start reading at `rules.py`."""
