from proxy.commands import main

main(prog_name="qwen-sidecar")
