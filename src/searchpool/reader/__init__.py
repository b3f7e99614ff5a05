"""Reading a page on this machine, with no vendor: download it, then convert it to text.

The caller's process imports only `converter`, `process`, `frames` and `kinds`. The other modules
load large libraries and parse what strangers wrote, so they run in a child that can be killed.
"""
