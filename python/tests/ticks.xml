<?xml version="1.0" encoding="UTF-8"?>
<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" package="ticks" id="1" version="1">
  <types>
    <composite name="messageHeader">
      <type name="blockLength" primitiveType="uint16"/>
      <type name="templateId" primitiveType="uint16"/>
      <type name="schemaId" primitiveType="uint16"/>
      <type name="version" primitiveType="uint16"/>
    </composite>
    <composite name="groupSizeEncoding">
      <type name="blockLength" primitiveType="uint16"/>
      <type name="numInGroup" primitiveType="uint16"/>
    </composite>
    <composite name="Text">
      <type name="length" primitiveType="uint8"/>
      <type name="varData" primitiveType="uint8" length="0" characterEncoding="UTF-8"/>
    </composite>
    <composite name="Bytes">
      <type name="length" primitiveType="uint8"/>
      <type name="varData" primitiveType="uint8" length="0"/>
    </composite>
    <composite name="Price">
      <type name="mantissa" primitiveType="int64"/>
      <type name="exponent" primitiveType="int8" presence="constant">-2</type>
    </composite>
    <composite name="Rate">
      <type name="mantissa" primitiveType="int32"/>
      <type name="exponent" primitiveType="int8"/>
    </composite>
    <enum name="Side" encodingType="char">
      <validValue name="BUY">B</validValue>
      <validValue name="SELL">S</validValue>
    </enum>
    <set name="Flags" encodingType="uint8">
      <choice name="open">0</choice>
      <choice name="halted">7</choice>
    </set>
    <type name="Symbol" primitiveType="char" length="7"/>
    <type name="Venue" primitiveType="char" presence="constant">XNYS</type>
    <type name="Pair" primitiveType="float" length="2"/>
  </types>
  <sbe:message name="Trade" id="1">
    <field name="number" id="1" type="int64"/>
    <field name="price" id="2" type="Price"/>
    <field name="symbol" id="3" type="Symbol"/>
    <field name="side" id="4" type="Side"/>
  </sbe:message>
  <sbe:message name="Book" id="2">
    <field name="orderId" id="1" type="uint64" presence="optional"/>
    <field name="flags" id="2" type="Flags"/>
    <field name="venue" id="3" type="Venue"/>
    <field name="band" id="4" type="Pair"/>
    <field name="rate" id="5" type="Rate" presence="optional"/>
    <group name="levels" id="6">
      <field name="price" id="7" type="Price" presence="optional"/>
      <field name="side" id="8" type="Side"/>
      <group name="orders" id="9">
        <field name="size" id="10" type="int16"/>
      </group>
    </group>
    <group name="marks" id="11"/>
    <data name="note" id="12" type="Text"/>
    <data name="signature" id="13" type="Bytes" sinceVersion="1"/>
  </sbe:message>
  <sbe:message name="Heartbeat" id="3"/>
</sbe:messageSchema>
