apiVersion: v1
kind: Service
metadata:
  name: model-server
  labels:
    qwen-sidecar: enabled
spec:
  selector:
    app.kubernetes.io/name: model-server
  ports:
    - name: http
      port: 80
      targetPort: http
