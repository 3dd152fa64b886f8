"""A deterministic model of Kafka, consumers and producers, around the real `Controller` and `BudgetTable`."""
