"""An autonomous debugger for LLM inference servers."""
