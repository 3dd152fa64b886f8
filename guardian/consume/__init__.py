"""The consumer framework: takes only the records that it can finish, and loses none."""
