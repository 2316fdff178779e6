# Clients reach the model server through the sidecar. On a live Deployment, roll out one component at a time.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../complete
components:
  - ../../components/model-hop
  - ../../components/model-service
