"""Lists with a fixed Postgres type. A plain list's type follows its content, and each type is prepared anew."""

from psycopg import postgres
from psycopg.adapt import AdaptersMap
from psycopg.types.array import ListBinaryDumper


class Texts(list[str | None]):
    sql = "text"


class Blobs(list[bytes | None]):
    sql = "bytea"


class Ints(list[int | None]):
    sql = "int8"


class Floats(list[float | None]):
    sql = "float8"


class Bools(list[bool]):
    sql = "bool"


Array = Texts | Blobs | Ints | Floats | Bools

adapters = AdaptersMap(postgres.adapters)
for _kind in (Texts, Blobs, Ints, Floats, Bools):
    _info = postgres.types[_kind.sql]
    _oids = {"oid": _info.array_oid, "element_oid": _info.oid}
    adapters.register_dumper(_kind, type(f"{_kind.__name__}Dumper", (ListBinaryDumper,), _oids))
