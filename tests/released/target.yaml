local: true
port: 39471
state-dir: /srv/site/state
python: python3
transport: auto
launch: llama-server -m model.gguf --port 39471
cwd: /srv/site
log: /srv/site/server.log
start_timeout: 120
drain_timeout: 30
allow_live: false
