# The cluster has no native sidecars.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../complete
components:
  - ../../components/before-1.29
