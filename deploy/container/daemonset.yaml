# wharfd on every node. Set the image and the subnet, and create the secret:
#
#   wharfctl credentials create cluster
#   kubectl --namespace wharf create secret generic wharf-credentials --from-file=cluster
apiVersion: v1
kind: Namespace
metadata:
  name: wharf
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wharfd
  namespace: wharf
data:
  wharfd.toml: |
    [node]
    listen = "192.0.2.0/24"
    credentials = "/etc/wharf-credentials"

    [policy.tenants.example]
    own_socket = true
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: wharfd
  namespace: wharf
spec:
  # A new pod does not take over from the old one, so drain a node before deleting its pod.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app.kubernetes.io/name: wharfd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wharfd
    spec:
      # RoCE's addresses are the host's, and the daemon watches its clients by their process ids.
      hostNetwork: true
      hostPID: true
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      containers:
        - name: wharfd
          image: wharf
          imagePullPolicy: IfNotPresent
          command: [wharfd]
          securityContext:
            # For /dev/infiniband and locked memory. With an RDMA device plugin, request its
            # resource and the capability IPC_LOCK instead.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            # The engine polls while there is traffic, so it should not be throttled.
            requests:
              cpu: "1"
              memory: 256Mi
          # `wharfctl status` is answered by the engine, and only once clients can attach.
          startupProbe:
            exec:
              command: [wharfctl, status]
            periodSeconds: 2
            timeoutSeconds: 6
            failureThreshold: 30
          readinessProbe:
            exec:
              command: [wharfctl, status]
            timeoutSeconds: 6
          livenessProbe:
            exec:
              command: [wharfctl, status]
            timeoutSeconds: 6
          volumeMounts:
            - {name: run, mountPath: /run/wharf}
            - {name: state, mountPath: /var/lib/wharf}
            - {name: config, mountPath: /etc/wharf, readOnly: true}
            - {name: credentials, mountPath: /etc/wharf-credentials, readOnly: true}
      volumes:
        - name: run
          hostPath: {path: /run/wharf, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/wharf, type: DirectoryOrCreate}
        - name: config
          configMap: {name: wharfd}
        - name: credentials
          secret: {secretName: wharf-credentials, defaultMode: 256}  # 0400
