"""The state graph that enforces the method, whoever plans."""
