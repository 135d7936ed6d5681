"""Work kept off the event loop: on threads if its cost is known, and otherwise in processes that can be stopped."""
