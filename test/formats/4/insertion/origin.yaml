format: 1
order: 1798696443035009901
deployment: /data/insertion.yaml
folder: /data/runs/20261231-055403
inode: 2253827
