"""`bical`, sent SIGKILL at the Nth call of one function: killed.py POINT ARGUMENT..."""

import os
import pkgutil
import signal
import sys

from bical.encoders import cache
from flows.cli import main
from flows.console import log_to_console

POINTS = {
    "embedding": ("bical.encoders.pixels:Preprocessing", "read", 3),
    "training": ("bical.generator.train:PlainEngine", "accumulate", 40),
    "generating": ("bical.generator.encoder_decoder:EncoderDecoder", "_table", 3),
    "saving a model": ("transformers:GPT2LMHeadModel", "save_pretrained", 1),
    "writing a table": ("pandas:DataFrame", "to_parquet", 9),
}


def kill_at(point):
    owner, name, count = POINTS[point]
    owner, calls = pkgutil.resolve_name(owner), []
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(result := original(*args, **kwargs))
        if len(calls) == count:
            if name == "to_parquet":
                os.truncate(args[1], 100)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, counted)


if __name__ == "__main__":
    log_to_console()
    cache.SHARD = 8
    kill_at(sys.argv.pop(1))
    main()
