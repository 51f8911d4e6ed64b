---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: database-operator
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - example.com
  resources:
  - databases
  verbs:
  - get
  - list
  - update
  - watch
- apiGroups:
  - example.com
  resources:
  - databases/finalizers
  - databases/status
  verbs:
  - update
