apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: firstpose
spec:
  replicas: 2
  serviceName: firstpose-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: firstpose }
  template:
    metadata:
      labels: { app: firstpose }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named firstpose would overwrite FIRSTPOSE_PORT
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: firstpose
          image: firstpose
          ports: [{ name: http, containerPort: 8000 }]
          env:
            - name: FIRSTPOSE_TOKEN
              valueFrom:
                secretKeyRef: { name: firstpose, key: token }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 3Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: firstpose-replicas
spec:
  clusterIP: None
  selector: { app: firstpose }
  ports: [{ name: http, port: 8000 }]
---
# Each replica has an address of its own that outlives its pod, because nginx resolves names only when it starts.
apiVersion: v1
kind: Service
metadata:
  name: firstpose-0
spec:
  selector: { statefulset.kubernetes.io/pod-name: firstpose-0 }
  ports: [{ port: 8000 }]
---
apiVersion: v1
kind: Service
metadata:
  name: firstpose-1
spec:
  selector: { statefulset.kubernetes.io/pod-name: firstpose-1 }
  ports: [{ port: 8000 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: firstpose-proxy
spec:
  replicas: 2
  selector:
    matchLabels: { app: firstpose-proxy }
  template:
    metadata:
      labels: { app: firstpose-proxy }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: nginx
          image: nginx:1.28-alpine
          ports: [{ name: http, containerPort: 8080 }]
          volumeMounts:
            - { name: config, mountPath: /etc/nginx/nginx.conf, subPath: nginx.conf }
            - { name: tmp, mountPath: /tmp }
          resources:
            requests: { cpu: 100m, memory: 32Mi }
            limits: { memory: 256Mi }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          livenessProbe:
            tcpSocket: { port: http }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - { name: config, configMap: { name: firstpose-proxy } }
        - { name: tmp, emptyDir: { medium: Memory } }
---
apiVersion: v1
kind: Service
metadata:
  name: firstpose
spec:
  selector: { app: firstpose-proxy }
  ports: [{ port: 80, targetPort: http }]
