"""An app whose pool limits it to 50 records a second."""

import asyncio
import os

from guardian import App, NeverRetry, Pool

app = App(group=os.environ["GROUP"])
database = Pool(2, name="database")


@app.handler(os.environ["TOPIC"], pools=[database])
async def bill(record):
    if record.value == b"bad":
        raise NeverRetry("it is bad")
    async with database:
        await asyncio.sleep(0.02)
