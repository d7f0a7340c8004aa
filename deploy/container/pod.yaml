# A client of the tenant "example". It needs that tenant's directory, and nothing else of the host.
apiVersion: v1
kind: Pod
metadata:
  name: wharf-example
spec:
  containers:
    - name: server
      image: wharf
      imagePullPolicy: IfNotPresent
      command: [wharf-perf, serve, example]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: wharf, mountPath: /run/wharf, readOnly: true}
  volumes:
    - name: wharf
      hostPath: {path: /run/wharf/tenants/example, type: Directory}
