# Like llama.cpp's own image, local/llama.cpp has the server as its entrypoint, and no Python.
# The engine and the model are mounted into it, at /engine and /models.
daemon dockerd dockerd --data-root /data/docker --iptables=false --ip-forward=false --ip-masq=false \
    --oom-score-adjust 0
retry docker info
tar -C "$programs/base" -c . | docker import -c 'ENTRYPOINT ["/engine/bin/llama-server"]' \
    -c 'ENV LLAMA_ARG_HOST=0.0.0.0' - local/llama.cpp >/dev/null
