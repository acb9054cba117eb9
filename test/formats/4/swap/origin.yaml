format: 1
order: 1798699999913931332
deployment: /data/swap.yaml
folder: /data/runs/20261231-065319
inode: 2146428
