"""One reader for each planning system's DVH text, all giving the curves of `curves.py`."""
