"""`guardian watch`: runs the watcher and the throttle, and serves HTTP."""
