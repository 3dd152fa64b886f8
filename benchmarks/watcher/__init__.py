"""The watcher on a large cluster (`speed`), and its readings under known loads (`accuracy`)."""
