"""An IP camera on loopback: H.264 and G.711 over RTSP, in the connection's own TCP stream."""

import base64
import re
import socket
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np

from tests.helpers import photo

FPS, SAMPLES = 25, 320  # the second is a frame's worth of sound
_PACKET = 1400


def _second_of_picture(size):
    """Each frame's NAL units. The first is a key frame, so the second can be repeated."""
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width, codec.pix_fmt, codec.time_base = *size, "yuv420p", Fraction(1, FPS)
    codec.options = {"tune": "zerolatency", "threads": "1"}
    packets = []
    for number in range(FPS):
        frame = av.VideoFrame.from_ndarray(np.roll(photo(0, size), number, axis=1), "rgb24").reformat(format="yuv420p")
        frame.pts = number
        packets += codec.encode(frame)
    return [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in packets]


class Camera:
    """Each visit is a number of frames to send, and then `close` or `stall`. It beeps at the start of each second.

    After the last visit it is gone. `paced` sends in real time, and not as fast as the reader takes it.
    """

    def __init__(self, *visits, paced=False, size=(48, 64)):
        self.visits, self.paced, self.frames = visits, paced, _second_of_picture(size)
        self.sent = 0  # frames
        self.server = socket.create_server(("127.0.0.1", 0))
        self.port = self.server.getsockname()[1]
        self.url = f"rtsp://admin:s3cret@127.0.0.1:{self.port}/live"
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with self.server:
            for number, (count, ending) in enumerate(self.visits, 1):
                with self.server.accept()[0] as client, suppress(OSError):
                    self._greet(client)
                    if number == len(self.visits):
                        self.server.close()
                    self._play(client, count)
                    if ending == "close":
                        client.shutdown(socket.SHUT_WR)
                    while client.recv(4096):
                        pass

    def _greet(self, client):
        sets = ",".join(base64.b64encode(unit).decode() for unit in self.frames[0][:2])
        description = (
            "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=Camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
            "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:picture\r\n"
            f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={sets}\r\n"
            "m=audio 0 RTP/AVP 0\r\na=rtpmap:0 PCMU/8000\r\na=control:sound\r\n"
        )
        lines, method = client.makefile("r", newline="\r\n"), None
        while method != "PLAY":
            method, *_ = lines.readline().split()
            headers = dict(line.strip().split(": ", 1) for line in iter(lines.readline, "\r\n"))
            body = description if method == "DESCRIBE" else ""
            reply = {"CSeq": headers["CSeq"], "Session": 1, "Content-Length": len(body)}
            reply |= {"Transport": headers["Transport"]} if method == "SETUP" else {}
            text = "".join(f"{key}: {value}\r\n" for key, value in reply.items())
            client.sendall(f"RTSP/1.0 200 OK\r\n{text}\r\n{body}".encode())
        lines.close()

    def _play(self, client, count):
        sequence, start = {0: 0, 2: 0}, time.monotonic()

        def send(channel, kind, clock, payload):
            sequence[channel] += 1
            packet = struct.pack(">BBHII", 0x80, kind, sequence[channel] % 2**16, clock + 123456, channel) + payload
            client.sendall(struct.pack(">cBH", b"$", channel, len(packet)) + packet)

        for number in range(count):
            time.sleep(max(0, start + number / FPS - time.monotonic()) * self.paced)
            payloads = [part for unit in self.frames[number % FPS] for part in _fragments(unit)]
            for place, payload in enumerate(payloads, 1):
                send(0, 96 | 0x80 * (place == len(payloads)), number * 90000 // FPS, payload)
            wave = b"\x90\x90\x10\x10" if number % FPS == 0 else b"\xff" * 4  # in mu-law
            send(2, 0, number * SAMPLES, wave * (SAMPLES // 4))
            self.sent += 1


def _fragments(unit):
    if len(unit) <= _PACKET:
        return [unit]
    starts = range(1, len(unit), _PACKET)
    flags = [0x80 * (start == starts[0]) | 0x40 * (start == starts[-1]) | unit[0] & 0x1F for start in starts]
    return [
        bytes([unit[0] & 0xE0 | 28, flag]) + unit[at : at + _PACKET] for at, flag in zip(starts, flags, strict=True)
    ]
