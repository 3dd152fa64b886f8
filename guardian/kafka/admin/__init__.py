"""Guardian's own admin client, for groups and offsets.

librdkafka's admin client crashes the process when a coordinator moves, misreads other clients' commit metadata,
and supports neither share groups nor Streams groups. This one takes the request formats from `kio`.
"""
