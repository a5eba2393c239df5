"""The toy engine's server. Four of five rounds keep every token that they guessed."""

import argparse
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROUNDS, GOOD_ROUNDS = 5, 4


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("application/json", json.dumps({"lookahead": args.lookahead}))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        kept, histogram = GOOD_ROUNDS * args.lookahead, [1, *[0] * (args.lookahead - 1), GOOD_ROUNDS]
        words = [{"choices": [{"text": f"word{number} "}]} for number in range(ROUNDS + kept)]
        end = {
            "choices": [{"finish_reason": "stop"}],
            "usage": {"completion_tokens": len(words), "prompt_tokens": 9},
            "guesses": {
                "kept": kept,
                "rounds": ROUNDS,
                "made": ROUNDS * args.lookahead,
                "histogram": histogram,
            },
        }
        self.answer("text/event-stream", "".join(f"data: {json.dumps(each)}\n\n" for each in [*words, end]))

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--lookahead", "-k", type=int, default=1)
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", args.port), Handler)
    print("toy is up", flush=True)
    server.serve_forever()
