# A head, GPU workers and MLflow on Kubernetes, for the KubeRay operator. See docs/cluster.md.
# It needs the image of docker/Dockerfile where the nodes can pull it, and a Secret `rung`
# with RAY_AUTH_TOKEN and MLFLOW_TRACKING_PASSWORD.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rung
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 120
    envFrom: [{configMapRef: {name: rung-ray}}]
    env:
      - &token
        name: RAY_AUTH_TOKEN
        valueFrom: {secretKeyRef: {name: rung, key: RAY_AUTH_TOKEN}}
  headGroupSpec:
    rayStartParams:
      dashboard-host: 0.0.0.0
      num-cpus: "0"
    template:
      spec:
        securityContext: &user {runAsNonRoot: true, fsGroup: 1000}
        containers:
          - name: head
            image: &image rung:0.1
            envFrom: [{configMapRef: {name: rung-ray}}]
            env:
              - *token
              # Keep this in step with workerGroupSpecs.
              - name: RUNG_NODE_TYPES
                value: "{gpu: {resources: {CPU: 8, GPU: 1}, max_workers: 64}}"
              - {name: MLFLOW_TRACKING_URI, value: "http://rung-mlflow:5000"}
              - {name: MLFLOW_TRACKING_USERNAME, value: rung}
              - name: MLFLOW_TRACKING_PASSWORD
                valueFrom: {secretKeyRef: {name: rung, key: MLFLOW_TRACKING_PASSWORD}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts: [{name: searches, mountPath: /data}]
        volumes:
          - {name: searches, persistentVolumeClaim: {claimName: rung-searches}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 64
      rayStartParams: {}
      template:
        spec:
          securityContext: *user
          containers:
            - name: worker
              image: *image
              envFrom: [{configMapRef: {name: rung-ray}}]
              env: [*token]
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
# What `rung up` sets on a node; here the operator runs `ray start` itself.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rung-ray
data:
  RAY_AUTH_MODE: token
  RAY_START_HOOK: rung.backends.tune.private_ray.adjust_node
  RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S: "0"
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_ENABLE_UV_RUN_RUNTIME_ENV: "0"
  RAY_process_group_cleanup_enabled: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  GLIBC_TUNABLES: glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=134217728:glibc.malloc.trim_threshold=268435456
---
# The store is SQLite on the volume, unless the Secret also holds MLFLOW_BACKEND_STORE_URI.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rung-mlflow
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: rung-mlflow}
  template:
    metadata:
      labels: {app: rung-mlflow}
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: mlflow
          image: rung:0.1
          command: [python, -m, rung.cluster.tracking_server, --host, 0.0.0.0]
          env:
            - name: MLFLOW_TRACKING_PASSWORD
              valueFrom: {secretKeyRef: {name: rung, key: MLFLOW_TRACKING_PASSWORD}}
            - name: MLFLOW_BACKEND_STORE_URI
              valueFrom: {secretKeyRef: {name: rung, key: MLFLOW_BACKEND_STORE_URI, optional: true}}
          ports: [{containerPort: 5000}]
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          resources:
            limits: {cpu: "1", memory: 2Gi}
          volumeMounts: [{name: store, mountPath: /data}]
      volumes:
        - {name: store, persistentVolumeClaim: {claimName: rung-mlflow}}
---
apiVersion: v1
kind: Service
metadata:
  name: rung-mlflow
spec:
  selector: {app: rung-mlflow}
  ports: [{port: 5000}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rung-searches
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rung-mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
