"""Large bodies, described by their parts and built only when a test needs them."""

from dataclasses import dataclass

from proxy.settings import Settings

LARGEST = Settings().max_body_bytes
MIB = 1 << 20


@dataclass(frozen=True)
class Bulk:
    """`head`, as many of `unit` as fit in `size` bytes, and `tail`. A `%` in `unit` takes a serial number."""

    head: str
    unit: str
    tail: str
    size: int = LARGEST
    charset: str = "utf-8"

    def __bytes__(self):
        is_numbered = "%" in self.unit
        frame, unit = self._length(self.head + self.tail), self._length(self.unit % 0 if is_numbered else self.unit)
        count = (self.size - frame) // (unit - self._length(""))
        units = "".join(map(self.unit.__mod__, range(count))) if is_numbered else self.unit * count
        return (self.head + units + self.tail).encode(self.charset)

    def _length(self, text):
        return len(text.encode(self.charset))
