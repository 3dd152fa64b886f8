"""`guardian doctor`: what a role needs of Kafka, whether it has it, and the commands that would mend it."""
