# The model image has no shell for the preStop hook.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../complete
components:
  - ../../components/no-shell
