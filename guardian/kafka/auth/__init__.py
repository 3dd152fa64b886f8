"""TLS and SASL for the admin client, from the settings that librdkafka takes."""
