# What the model's container is given. kustomize copies from this object and leaves it out of the output.
apiVersion: qwen-sidecar.local/v1
kind: ModelContainer
metadata:
  name: qwen-sidecar
  annotations:
    config.kubernetes.io/local-config: "true"
sidecarUrl: http://127.0.0.1:8080
# An httpGet hook cannot POST and cannot reach loopback, so this uses the first client that the image has.
# With no client, or no sidecar, it still gives traffic the time to move away.
preStop:
  exec:
    command:
      - /bin/sh
      - -c
      - |
        unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
        route=/internal/drain_tool_calls
        curl -fsS -d '{}' "$QWEN_SIDECAR_URL$route" ||
          wget -qO- --post-data '{}' "$QWEN_SIDECAR_URL$route" ||
          python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1], b"{}").read().decode())' \
            "$QWEN_SIDECAR_URL$route" ||
          bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$1" &&
            printf "POST $0 HTTP/1.0\r\nContent-Length: 0\r\n\r\n" >&3 && grep drained <&3' \
            "$route" "${QWEN_SIDECAR_URL##*:}" ||
          sleep 25
