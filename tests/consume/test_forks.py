"""Child processes of a handler under `guardian run`."""

import signal

FORKING_APP = """
    import multiprocessing, time
    from guardian import App

    app = App("{group}", grace=5)

    @app.handler("{topic}")
    def fork(record):
        codes = set()
        for delay in [0] * 20 + [0.2]:  # Without a delay, the signal comes while the child is starting.
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[8])
            child.start()
            time.sleep(delay)
            child.terminate()
            child.join()
            codes.add(child.exitcode)
            if child.exitcode != -15:
                break
        open("codes", "w").write(f"{{codes}}\\n")
"""


def test_a_child_that_is_terminated_ends_at_once(kafka, group, guardian, write_app, tmp_path):
    topic, codes = kafka.create_topic(), tmp_path / "codes"
    kafka.produce(topic, ["x"])
    write_app(FORKING_APP.format(group=group.name, topic=topic))
    consumer = guardian.spawn("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path)
    consumer.wait_until(lambda: codes.exists() and codes.read_text())
    assert codes.read_text() == "{-15}\n"
    consumer.send_signal(signal.SIGTERM)
    assert consumer.wait(60) == 0
