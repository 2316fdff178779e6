# Stands for the manifests that you already have. The only trace of the sidecar is a label and two open ports.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - network-policy.yaml
