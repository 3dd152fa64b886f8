import os
import signal

APP = """
    from guardian import App
    app = App("{group}")
    app.on_shutdown(lambda: print("closed {version}", flush=True))
    app.handler("{topic}")(lambda record: print("version {version} got", record.value, flush=True))
"""


def test_it_restarts_on_a_change_outlives_a_broken_file_and_stops_cleanly(
    kafka, group, guardian, write_app, tmp_path
):
    topic = kafka.create_topic()
    kafka.produce(topic, ["a"])
    write_app(APP.format(group=group.name, topic=topic, version=1))
    process = guardian.spawn("run", "billing:app", "--reload", "-b", kafka.bootstrap, cwd=tmp_path)
    process.wait_for_output("version 1 got b'a'")
    write_app("def broken(")
    process.wait_for_output("waiting for a file to change")
    assert "closed 1" in process.output and "SyntaxError" in process.output

    kafka.produce(topic, ["b"])
    write_app(APP.format(group=group.name, topic=topic, version=2))
    process.wait_for_output("version 2 got b'b'")
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does, to both processes.
    assert (process.wait(60), kafka.committed(group.name, topic)) == (0, {0: 2})
    assert "closed 2" in process.output and "version 2 got b'a'" not in process.output
