"""Looks at a running app through its status."""

from tests.services.waiting import until_async


def status(app, index=0):
    return app.status()["handlers"][index]


async def shows(app, index=0, **expected):
    """Wait until a handler's status has these fields."""
    await until_async(
        lambda: app.status()["handlers"] and expected.items() <= status(app, index).items(),
        message=app.status,
    )
