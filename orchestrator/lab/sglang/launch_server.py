"""Launch the inference server."""

import sys

from .srt.server_args import prepare_server_args

if __name__ == "__main__":
    server_args = prepare_server_args(sys.argv[1:])

    # Imported late, so that --help and a bad flag do not wait for numpy.
    from .srt.entrypoints.engine import launch_server

    launch_server(server_args)
