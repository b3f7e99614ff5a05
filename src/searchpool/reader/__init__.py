"""Reading a page on this machine, with no vendor: download it, then convert it to text.

`download` fetches the page behind the address guard, and `converter` hands it to a child process.
Only that process imports the modules for HTML and PDF. They load large libraries and parse
untrusted input, so they must run where they can be killed.
"""
