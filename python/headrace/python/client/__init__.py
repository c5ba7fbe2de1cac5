"""Tools for inspecting devices and runs."""
