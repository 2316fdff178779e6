import queue
import socket
import struct
import threading

from proxy.cli.demo.stage import Stage


def test_a_caller_that_resets_its_connection_prints_no_traceback(capsys):
    handlers = queue.Queue()
    with Stage() as stage:
        host, port = stage.upstream(lambda path, body: handlers.put(threading.current_thread())).split(":")
        with socket.create_connection((host, port)) as caller:
            caller.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            assert caller.recv(12) == b"HTTP/1.1 404"
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        handlers.get().join()
    assert capsys.readouterr().err == ""
