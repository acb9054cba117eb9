format: 1
order: 1798699993458088374
deployment: /data/insertion.yaml
folder: /data/runs/20261231-065313
inode: 2146993
