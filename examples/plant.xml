<?xml version="1.0"?>
<opsa-mef>
  <define-fault-tree name="cooling">
    <define-gate name="outage">
      <label>No cooling</label>
      <or>
        <gate name="no_flow"/>
        <gate name="no_power"/>
        <basic-event name="valve"/>
      </or>
    </define-gate>
    <define-gate name="no_flow">
      <atleast min="2">
        <basic-event name="pump_a"/>
        <basic-event name="pump_b"/>
        <basic-event name="pump_c"/>
      </atleast>
    </define-gate>
    <define-gate name="no_power">
      <and>
        <basic-event name="grid"/>
        <basic-event name="diesel"/>
      </and>
    </define-gate>
  </define-fault-tree>
  <model-data>
    <define-basic-event name="pump_a"><float value="0.02"/></define-basic-event>
    <define-basic-event name="pump_b"><float value="0.03"/></define-basic-event>
    <define-basic-event name="pump_c"><float value="0.04"/></define-basic-event>
    <define-basic-event name="valve"><float value="0.001"/></define-basic-event>
    <define-basic-event name="grid">
      <exponential><float value="1e-5"/><system-mission-time/></exponential>
    </define-basic-event>
    <define-basic-event name="diesel"><float value="0.05"/></define-basic-event>
  </model-data>
</opsa-mef>
