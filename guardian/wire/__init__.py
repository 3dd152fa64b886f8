"""The versioned formats that Guardian keeps in Kafka."""
