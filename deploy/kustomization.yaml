apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml]
configMapGenerator:
  - name: firstpose-proxy
    files: [nginx.conf]
images:
  - name: firstpose
    newName: firstpose # where you pushed the image
    newTag: "0.4.0"
