"""`guardian doctor`: checks the topics and ACLs that a role needs, and gives the commands that fix them."""
